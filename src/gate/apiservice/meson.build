sources += files(
  'api_service.c',
  'gateway_api.c',
)

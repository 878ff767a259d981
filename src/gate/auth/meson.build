sources += files(
  'authenticate.c',
  'authorize.c',
  'cache.c',
  'certificate.c',
  'front_proxy.c',
  'jwks.c',
  'jwt.c',
  'limiter.c',
  'naming.c',
  'request_headers.c',
  'review_queue.c',
  'reviewer.c',
)

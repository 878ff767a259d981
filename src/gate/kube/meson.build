sources += files(
  'account_policies.c',
  'list_watch.c',
  'object_store.c',
)

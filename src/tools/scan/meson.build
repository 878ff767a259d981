sources += files(
  'manifests.c',
  'node_accounts.c',
  'roles.c',
  'rule_review.c',
  'scan.c',
)

sources += files(
  'node_accounts.c',
  'roles.c',
  'rule_review.c',
  'scan.c',
)

sources += files(
  'cluster/api.c',
  'explain/explanation.c', 'explain/print.c',
  'logs/event.c', 'logs/input.c', 'logs/reader.c', 'logs/recent.c', 'logs/requests.c',
  'output/emit.c', 'output/progress.c', 'output/sheet.c', 'output/tally.c', 'output/text.c',
  'rights/objects.c', 'rights/rights.c',
  'scan/node_accounts.c', 'scan/roles.c', 'scan/rule_review.c', 'scan/scan.c',
  'suggest/suggest.c',
  'summary/page.c', 'summary/print.c', 'summary/summary.c', 'summary/timeline.c')

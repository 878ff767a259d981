sources += files(
  'cluster/api.c',
  'explain/explanation.c', 'explain/print.c',
  'logs/call_key.c', 'logs/event.c', 'logs/files.c', 'logs/gke.c', 'logs/held_event.c', 'logs/line.c',
  'logs/multiline.c', 'logs/people.c', 'logs/pieces.c', 'logs/reader.c', 'logs/recent.c', 'logs/records.c',
  'logs/requests.c', 'logs/target.c', 'logs/unwrap.c',
  'output/emit.c', 'output/progress.c', 'output/sheet.c', 'output/tally.c', 'output/text.c',
  'rights/objects.c', 'rights/rights.c',
  'scan/node_accounts.c', 'scan/roles.c', 'scan/rule_review.c', 'scan/scan.c',
  'suggest/suggest.c',
  'summary/page.c', 'summary/print.c', 'summary/summary.c', 'summary/timeline.c')

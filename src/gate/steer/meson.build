sources += files(
  'claim.c',
  'kubelet.c',
  'notes.c',
  'older.c',
  'rules.c',
  'steer.c',
  'succession.c',
)

sources += files(
  'claim.c',
  'kubelet.c',
  'nftables.c',
  'notes.c',
  'older.c',
  'rules.c',
  'steer.c',
  'succession.c',
)

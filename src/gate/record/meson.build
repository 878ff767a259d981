sources += files(
  'folder.c',
  'recording.c',
  'room.c',
  'store.c',
  'writer.c',
)

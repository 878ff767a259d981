sources += files(
  'event_files.c',
  'folder.c',
  'recording.c',
  'room.c',
  'store.c',
  'uploader.c',
  'writer.c',
)

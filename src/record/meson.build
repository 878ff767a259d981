sources += files('line.c', 'recording.c', 'seal.c', 'store.c', 'writer.c')

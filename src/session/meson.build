sources += files('archive.c', 'decoder.c', 'export.c', 'listing.c', 'screen.c', 'session.c', 'spdy.c', 'spdy_headers.c',
                 'terminal.c', 'transcript.c', 'transcripts.c', 'unseal.c', 'websocket.c')

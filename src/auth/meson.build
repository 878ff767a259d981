sources += files('authenticate.c', 'authorize.c', 'cache.c', 'certificate.c', 'review_queue.c', 'reviewer.c')

sources += files('account_policies.c', 'node_account.c',
                 'cluster.c', 'exec_plugin.c', 'jwks.c', 'kubeconfig.c', 'node_table.c', 'nodes.c',
                 'list_watch.c', 'object_store.c', 'review.c', 'token.c')

sources += files(
  'account_policies.c', 'cluster.c', 'exec_plugin.c', 'jwks.c', 'jwt.c', 'kubeconfig.c', 'kubelets_of_cluster.c',
  'kubelets_of_one_node.c', 'list_watch.c', 'node_account.c', 'node_table.c', 'nodes.c', 'object_store.c', 'review.c',
  'kubelet_features.c', 'pod_locator.c',
)

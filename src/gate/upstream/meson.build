sources += files(
  'collector.c',
  'first_contact.c',
  'kubelet_features.c',
  'kubelets_of_cluster.c',
  'kubelets_of_one_node.c',
  'node_account.c',
  'node_table.c',
  'nodes.c',
  'pod_locator.c',
)

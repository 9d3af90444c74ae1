"""The back ends of :func:`pyg_augprop.knn_graph`."""

name: pseudo_label

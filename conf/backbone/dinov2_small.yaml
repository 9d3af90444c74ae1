name: vit_small_patch14_dinov2.lvd142m
size: 224

name: resnet18.tv_in1k
size: 224

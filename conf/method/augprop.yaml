name: augprop

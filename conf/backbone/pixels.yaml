name: pixels

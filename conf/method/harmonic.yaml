name: harmonic

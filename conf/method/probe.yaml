name: probe

"""The experiments of Jafari & Jarvis (2005), and the tabletop benchmarks."""

"""Does: audio, the scene, the editing tools and the models behind them. Never imports `agent`."""

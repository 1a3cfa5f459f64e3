"""How customers respond to actions: the model behind the DQN's expected targets."""

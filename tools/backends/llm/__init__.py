"""Start language model servers, and talk to them."""

gputape_layer(base)

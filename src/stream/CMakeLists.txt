gputape_layer(stream gt_base dep::iberty)

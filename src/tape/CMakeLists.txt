gputape_layer(tape gt_base dep::zstd)

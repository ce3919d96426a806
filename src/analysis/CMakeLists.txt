gputape_layer(analysis gt_stream)

gputape_layer(replay gt_tape Threads::Threads m)

gputape_layer(replay gt_import gt_analysis Threads::Threads m)

gputape_layer(export gt_stream gt_tape dep::sqlite3)

gputape_layer(export gt_stream gt_tape dep::sqlite3 dep::z dep::zstd m)

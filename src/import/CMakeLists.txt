gputape_layer(import gt_stream gt_tape dep::z dep::zstd dep::sqlite3)

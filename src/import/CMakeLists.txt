gputape_layer(import gt_stream gt_tape dep::archive dep::z dep::zstd dep::sqlite3)

gputape_layer(command gt_import gt_export gt_analysis)

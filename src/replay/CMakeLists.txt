gputape_layer(replay gt_import gt_analysis gt_compat Threads::Threads m)
set_target_properties(gt_replay PROPERTIES LINK_INTERFACE_MULTIPLICITY 4)

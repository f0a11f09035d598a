//! The tests that every backend passes.

pub mod arguments;
pub mod builds;
pub mod calls;
pub mod checkpoints;
pub mod model;
pub mod variables;

/// Declares each as a test of `$backend`, which the macro `$runner` runs.
macro_rules! suite {
    ($backend:ty, $runner:ident) => {
        suite! { $backend, $runner:
            builds::the_build_times_both_phases_of_each_component
            builds::sample_runs_come_once_after_every_check_and_leave_no_trace
            builds::bad_names_and_spaces_are_refused_and_the_build_can_be_tried_again
            builds::the_float_type_is_that_of_spaces_variables_and_numbers
            builds::devices_are_listed_and_an_absent_one_is_refused
            builds::nothing_runs_before_the_build_or_after_terminate
            builds::terminate_drains_the_frees_that_components_deferred
            calls::results_come_in_the_order_asked_as_one_flat_list
            calls::indices_and_keys_select_in_the_order_asked
            calls::none_entries_are_dropped_and_every_other_leaf_is_kept
            calls::results_lose_dimensions_of_size_one_only_on_request
            calls::a_refused_call_names_its_cause_and_the_executor_goes_on
            calls::a_method_that_fails_or_panics_leaves_the_executor_usable
            calls::calls_and_time_go_to_the_logger
            arguments::a_batch_a_packet_a_nested_value_and_tensors_are_the_same_argument
            arguments::a_misfit_is_refused_with_its_path_before_any_call_is_made
            arguments::a_number_takes_its_dtype_only_if_it_fits
            arguments::batch_and_time_ranks_agree_throughout_a_call
            variables::variables_are_read_alone_as_a_list_or_as_a_map
            variables::a_packet_of_one_executors_variables_sets_anothers
            variables::a_bool_variable_stays_one_and_takes_only_bools
            variables::a_set_that_does_not_fit_changes_nothing
            checkpoints::a_checkpoint_restores_the_variables_and_the_step
            checkpoints::the_latest_checkpoint_is_that_of_the_highest_step
            checkpoints::a_load_that_does_not_fit_names_the_variable_and_changes_nothing
            checkpoints::a_file_cut_anywhere_is_refused_and_changes_nothing
            checkpoints::no_flipped_bit_gives_another_value_or_step
            checkpoints::no_flipped_bit_makes_an_older_checkpoint_the_latest
        }
    };
    ($backend:ty, $runner:ident: $($file:ident::$test:ident)*) => {$(
        #[test]
        fn $test() {
            $runner!(suite::$file::$test::<$backend>);
        }
    )*};
}

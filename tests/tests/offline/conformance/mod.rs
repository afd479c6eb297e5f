//! One suite for every language and form of a module. The guests are in guests/conformance.

mod cases;
mod forms;
mod host;
mod webhooks;

macro_rules! suite {
    ($($module:ident: $form:ident $(+ $group:ident)*;)*) => {$(
        mod $module {
            const FORM: super::forms::Form = super::forms::Form::$form;
            suite!(@cases
                makes_a_websites_children,
                keeps_text,
                keeps_large_integers,
                keeps_absent_and_empty_apart,
                finalizes,
                retries_after_an_error,
                names_a_crash,
                logs,
                sees_replies,
                returns_requests,
                takes_time_and_randomness_from_the_call,
                is_stopped_at_each_limit
            );
            suite!(@webhooks
                validate_gives_errors_and_warnings,
                an_empty_answer_allows_and_changes_nothing,
                validate_sees_the_whole_request,
                validate_fails_with_its_rules_name,
                mutate_patches_only_what_it_changed,
                converts_a_partial_object,
                query_gets_and_lists
            );
            $(suite!(@$group);)*
        }
    )*};
    (@world) => {
        suite!(@cases rejects, looks_up, never_takes_an_outage_for_absence, survives_large_lookups);
        suite!(@cases reads_endpoints, cannot_catch_a_read_with_no_answer);
        suite!(@webhooks validate_rejects, validate_looks_up_and_reads_endpoints, convert_may_not_look_up);
    };
    (@helpers) => { suite!(@cases has_the_shared_helpers); };
    (@python) => { suite!(@cases imports_inside_a_function); };
    (@cases $($case:ident),*) => {$(
        #[test]
        fn $case() {
            super::cases::$case(FORM);
        }
    )*};
    (@webhooks $($case:ident),*) => {$(
        #[test]
        fn $case() {
            super::webhooks::$case(FORM);
        }
    )*};
}

// A command has none of the world's imports, and a jco component has no SDK.
suite! {
    javascript: JavaScript + world + helpers;
    typescript: TypeScript + world + helpers;
    common_js: CommonJs + world + helpers;
    jco: Jco + world;
    python_script: PythonScript + world + helpers + python;
    python_compiled: PythonCompiled + world + helpers + python;
    rust: Rust + world + helpers;
    go: Go + world + helpers;
    go_command: GoCommand;
}

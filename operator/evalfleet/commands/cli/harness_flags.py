"""The flags of `evalfleet lm-eval`: those of lm-evaluation-harness's `run`, and two of our own."""

import argparse
from pathlib import Path

_NO_EFFECT = "accepted, and has no effect"


def add_harness_flags(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given is None, so that --config can set it."""
    parser.add_argument("verb", nargs="?", metavar="run", help="as in the harness, it may be left out")

    def value(*names: str, metavar: str, help: str) -> None:
        parser.add_argument(*names, metavar=metavar, help=help)

    def words(*names: str, metavar: str = "KEY=VALUE", help: str) -> None:
        parser.add_argument(*names, nargs="+", action="extend", metavar=metavar, help=help)

    def switch(*names: str, help: str) -> None:
        parser.add_argument(*names, action="store_true", default=None, help=help)

    def optional(name: str, metavar: str, help: str) -> None:
        parser.add_argument(name, nargs="?", const=True, metavar=metavar, help=help)

    parser.add_argument(
        "--config", "-C", type=Path, metavar="FILE", help="YAML with defaults for these flags"
    )
    value(
        "--model",
        "-M",
        metavar="TYPE",
        help="hf (default), vllm, local-completions, local-chat-completions or openai-chat-completions",
    )
    words("--model_args", "-a", help="the model's arguments, with commas or spaces, or as a JSON object")
    words("--tasks", "-t", metavar="TASK", help="tasks, groups, tags, patterns or YAML files")
    value("--num_fewshot", "-f", metavar="N", help="the number of examples before each question")
    value("--limit", "-L", metavar="N", help="only this many rows of each task, or below 1 this share")
    words("--gen_kwargs", help="laid over each task's generation_kwargs")
    optional("--apply_chat_template", "true", help="make each prompt a conversation")
    optional("--fewshot_as_multiturn", "BOOL", help="give each example its own turns; default: true")
    value("--system_instruction", metavar="TEXT", help="a system message")
    value("--include_path", metavar="DIR", help="a folder of your own task files")
    words("--metadata", help="arguments for tasks that make their own rows")
    value("--seed", metavar="N[,N,N,N]", help="for Python, NumPy, sampling and the examples")
    value("--device", metavar="DEVICE", help="for hf: cpu, cuda:N, or cuda for a copy on each GPU")
    switch("--trust_remote_code", help="run the Python files that come with the model")
    switch("--confirm_run_unsafe_code", help="let tasks run the model's code, in the sandbox")
    value("--output_path", "-o", metavar="PATH", help="a folder, or a .json file, for the results")
    switch("--log_samples", "-s", help="write every row beside the results")
    switch("--show_config", help="print the results as JSON too")
    value(
        "--batch_size",
        "-b",
        metavar="N",
        help="for an endpoint, it multiplies num_concurrent; else no effect",
    )
    value("--max_batch_size", metavar="N", help=_NO_EFFECT)
    value("--use_cache", "-c", metavar="PATH", help=_NO_EFFECT)
    optional("--cache_requests", "MODE", help=_NO_EFFECT)
    value("--verbosity", "-v", metavar="LEVEL", help=_NO_EFFECT)
    switch("--write_out", "-w", help=_NO_EFFECT)

    # These are known only so that they can be refused with a remedy.
    value("--samples", "-E", metavar="JSON", help=argparse.SUPPRESS)
    switch("--predict_only", "-x", help=argparse.SUPPRESS)
    switch("--check_integrity", help=argparse.SUPPRESS)
    for name in ("--wandb_args", "--wandb_config_args", "--trackio_args", "--hf_hub_log_args"):
        words(name, help=argparse.SUPPRESS)

    ours = parser.add_argument_group("evalfleet's own")
    ours.add_argument("--fresh", action="store_true", help="reuse no answer of an earlier command")
    ours.add_argument(
        "--print-manifest",
        nargs="?",
        const="evals",
        metavar="CLAIM",
        help="print the EvalRun and run nothing; on a cluster its files go to this claim (default: evals)",
    )

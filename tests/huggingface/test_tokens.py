"""BOS, the seam between prompt and choice, chat templates and the window."""

import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_store.requests import Failure, GenerationRequest, LikelihoodRequest
from huggingface.harness import Oracle, ask, edit_json, engine_for, prompter_for, watch_inputs
from support.tiny_models import BOS, CHAT_TEMPLATE, EOS, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.slow

HELLO = [{"role": "user", "content": "Hi"}]


def fed_for(folder, prompt, **settings):
    engine = engine_for(folder, **settings)
    inputs = watch_inputs(engine)
    [reply] = ask(engine, [GenerationRequest("k", prompt, 1)])
    [[tokens]] = inputs
    assert prompter_for(folder, **settings).count_tokens([prompt]) == [len(tokens)] == [reply.prompt_tokens]
    return tiny_tokenizer().decode(tokens)


@pytest.mark.parametrize(
    ("adds", "mode", "prompt", "fed", "recorded"),
    [
        ([BOS], "Auto", "Hi", "<s>Hi", True),
        ([BOS], "Auto", "<s>Hi", "<s>Hi", True),
        ([BOS], "Auto", "<s><s>Hi", "<s>Hi", True),
        ([BOS, EOS], "Auto", "Hi", "<s>Hi", True),
        ([BOS], "Never", "Hi", "Hi", False),
        ([BOS], "Never", "<s>Hi", "<s>Hi", False),
        ([EOS], "Auto", "Hi", "Hi", False),
        ([], "Always", "Hi", "<s>Hi", True),
        ([], "Auto", "", "<s>", False),
    ],
)
def test_a_prompt_has_the_one_bos_that_is_asked_for_and_no_eos(tmp_path, adds, mode, prompt, fed, recorded):
    folder = tiny_model(tmp_path, tokenizer=tiny_tokenizer(adds=adds))
    assert fed_for(folder, prompt, addBOS=mode) == fed
    assert prompter_for(folder, addBOS=mode).pin.identity["addBOS"] is recorded


def test_a_tokenizer_that_asks_for_bos_only_in_its_settings_gets_one(tmp_path):
    folder = tiny_model(tmp_path, tokenizer=tiny_tokenizer(adds=[]))
    edit_json(folder / "tokenizer_config.json", add_bos_token=True)
    assert fed_for(folder, "Hi") == "<s>Hi"


def test_template_and_tokenizer_add_one_bos_between_them(tmp_path):
    folder = tiny_model(tmp_path, chat_template=CHAT_TEMPLATE)
    text = prompter_for(folder).render_chat(HELLO)
    assert text == fed_for(folder, text) == "<s>[user]\nHi<|end|>[assistant]\n"


def test_a_tokenizer_that_was_saved_truncating_cuts_nothing(folder):
    cut = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
    edit_json(folder / "tokenizer.json", truncation=cut)
    edit_json(folder / "tokenizer_config.json", model_max_length=4)
    assert fed_for(folder, "0123456789") == "<s>0123456789"


@pytest.mark.parametrize(
    ("adds", "context", "continuation", "given", "scored"),
    [
        ([BOS], "x:", " A", "<s> x :", "ĠA"),
        ([BOS], "x: ", "A", "<s> x :", "ĠA"),
        ([BOS], "x th", "e!", "<s> x", "Ġthe !"),
        ([BOS, EOS], "x", "y", "<s> x", "y"),
        ([], "x", "y", "x", "y"),
        ([BOS], "", "xy", "<s>", "x y"),
        ([], "", "xy", "<s>", "x y"),
        ([], "", "<s>xy", "<s>", "x y"),
        ([], "th", "e", "<s>", "the"),
    ],
)
def test_a_choice_is_scored_from_the_first_token_that_differs(
    tmp_path, adds, context, continuation, given, scored
):
    folder = tiny_model(tmp_path, tokenizer=tiny_tokenizer(adds=adds))
    oracle = Oracle(folder)
    given, scored = (oracle.tokenizer.convert_tokens_to_ids(tokens.split()) for tokens in (given, scored))
    [reply] = ask(engine_for(folder), [LikelihoodRequest("k", context, continuation)])
    assert reply.log_likelihood == pytest.approx(oracle.score(given, scored), abs=1e-4)
    assert (reply.prompt_tokens, reply.output_tokens) == (len(given), len(scored))


def test_with_no_bos_an_empty_context_is_eos(tmp_path):
    tokenizer = tiny_tokenizer(adds=[])
    tokenizer.bos_token = None
    folder = tiny_model(tmp_path, tokenizer=tokenizer)
    [reply] = ask(engine_for(folder), [LikelihoodRequest("k", "", "x")])
    expected = Oracle(folder).score([tokenizer.eos_token_id], tokenizer.encode("x"))
    assert reply.log_likelihood == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InvalidInputError, match="no BOS token"):
        prompter_for(folder, addBOS="Always")


def test_an_empty_choice_is_rejected_rather_than_given_the_best_score(llama):
    [reply] = ask(engine_for(llama), [LikelihoodRequest("k", "x", "")])
    assert reply == Failure("k", "rejected", "the continuation holds no token")


def test_what_exceeds_the_window_is_rejected_with_the_numbers_and_what_fills_it_is_answered(tmp_path):
    folder = tiny_model(tmp_path, architecture="gpt2", window=16)
    assert prompter_for(folder).window == 16
    requests = [
        GenerationRequest("a", "x" * 9, 6),
        LikelihoodRequest("b", "x" * 9, "y" * 6),
        GenerationRequest("c", "x" * 9, 7),
        LikelihoodRequest("d", "x" * 9, "y" * 7),
    ]
    replies = ask(engine_for(folder), requests)
    assert [reply.output_tokens for reply in replies[:2]] == [6, 6]
    for reply in replies[2:]:
        assert reply.kind == "rejected"
        assert all(part in reply.message for part in ("(10 tokens)", "(7)", "window is 16"))


def test_a_token_that_the_model_lacks_is_rejected(tmp_path):
    folder = tiny_model(tmp_path, vocab_size=260)
    lacking, known = ask(engine_for(folder), [LikelihoodRequest(c, "x", c) for c in (" the", "y")])
    assert lacking.kind == "rejected"
    assert known.log_likelihood < 0


def test_half_a_surrogate_pair_is_refused_in_words(llama):
    with pytest.raises(InvalidInputError, match=r"surrogate.*broken"):
        prompter_for(llama).count_tokens(["broken \ud83d"])


@pytest.mark.parametrize(
    ("template", "mode", "chats"),
    [(CHAT_TEMPLATE, "Auto", True), (CHAT_TEMPLATE, "Never", False), (None, "Auto", False)],
)
def test_the_template_is_applied_if_there_is_one_unless_refused(tmp_path, template, mode, chats):
    prompter = prompter_for(tiny_model(tmp_path, chat_template=template), chatTemplate=mode)
    assert prompter.chats is prompter.pin.identity["chatTemplate"] is chats


def test_a_template_sees_the_same_date_every_day(tmp_path):
    folder = tiny_model(tmp_path, chat_template="{{ strftime_now('%d %b %Y %H:%M') }}")
    assert prompter_for(folder).render_chat(HELLO) == "01 Jan 2025 00:00"


def test_a_conversation_that_the_template_refuses_is_invalid_input(tmp_path):
    folder = tiny_model(tmp_path, chat_template="{{ raise_exception('No system role') }}")
    with pytest.raises(InvalidInputError, match="system, user: No system role"):
        prompter_for(folder).render_chat([{"role": "system", "content": "Be brief"}, *HELLO])

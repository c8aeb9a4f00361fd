from tools.backends import missing_models

REFUSED = "maker/model could not be downloaded (403 Forbidden: None. Cannot access content at: a long address)"
ABSENT = "~/models/own: config.json, model.safetensors not found in /home/someone/models/own"


def test_a_loss_is_one_line_with_its_cost_its_cause_and_its_remedies():
    assert missing_models.lost("event_detector", [f"{REFUSED}; {ABSENT}"]) == (
        "No event detector, so sounds cannot be found by name: maker/model could not be downloaded (403). "
        "Try `audio-editing-agent doctor --download --only event_detector`, or copy the model to ~/models/own."
    )


def test_of_a_log_only_the_last_line_is_kept():
    reason = "the diarizer stopped while starting. The end of a.log:\nTraceback\n  File x\nImportError: no torch"
    line = missing_models.replaced("diarizer", [reason], "adapters.other:Other")
    assert line.startswith("Using the second choice of diarizer, Other: the diarizer stopped while starting (Import")
    assert "\n" not in line

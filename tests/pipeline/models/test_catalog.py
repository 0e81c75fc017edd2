from dataclasses import replace

from pipeline.models.catalog import ENTAILMENT_MODEL, QUESTION_GENERATOR, LlmEndpoint, ModelSetup


def test_model_name_depends_on_adapter_weights(tmp_path):
    (tmp_path / "adapter_model.safetensors").write_bytes(b"other weights")
    assert replace(QUESTION_GENERATOR, adapter=tmp_path).name != QUESTION_GENERATOR.name


def test_entailment_model_is_needed_only_with_a_tone(tmp_path):
    endpoint = LlmEndpoint("http://llm.example/v1", "small")
    assert ENTAILMENT_MODEL not in ModelSetup(tmp_path, endpoint=endpoint).list_models()
    setup = ModelSetup(tmp_path, endpoint=replace(endpoint, tone="friendly"))
    assert ENTAILMENT_MODEL in setup.list_models()

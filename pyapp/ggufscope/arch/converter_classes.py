"""The Hugging Face class that llama.cpp's converter takes a checkpoint for, and the projectors that each becomes.

The architecture that a class becomes is in `Architecture.classes`.
"""

from ggufscope.model import Model

_ENDINGS = {"*": "ForCausalLM", "+": "ForConditionalGeneration"}

_PROJECTORS = """
    chatterbox_spkenc chatterbox: ChatterboxModel; cogvlm: CogVLM*; cohere2v: Cohere2Vision+;
    d1omni_v d1omni_a: D1OmniModel; deepseek41v: DeepseekV41*; deepseek4v: DeepseekV4*;
    deepseekocr: DeepseekOCR* UnlimitedOCR*; deepseekocr2: DeepseekOCR2*;
    dots3note_v dots3note_a: Dots3Note* Dots3Note+; dots_ocr: DotsOCR*; drama3_gen fish_s2_spkenc: FishOmniModel;
    exaone4_5: Exaone4_5_+; fish_s2_gen: fish_qwen3_omni; gemma3: Gemma3+; gemma3nv gemma3na: Gemma3n+;
    gemma4uv gemma4ua: Gemma4Unified+; gemma4v gemma4a: EmbeddingGemma2Model Gemma4+; glm4v: Glm4v+ Glm4vMoe+ GlmOcr+;
    glm5v: Glm5Next+; glma: GlmasrModel; granite4_vision: Granite4Vision+;
    granite_speech: GraniteSpeech+ GraniteSpeechPlus+; higgs_audio: HiggsAudio3Model; hunyuanvl: HunYuanVL+;
    idefics3: Idefics3+ SmolVLM+; inkling2v: Inkling2+ Inkling2Loop+; internvl: InternVisionModel; janus_pro: Janus+;
    kimik25: Glm5v+ KimiK25+; kimik31: KimiK31+; kimivl: KimiVL+; kokoro: KokoroModel; lfm2: Lfm2Vl+; lfm2a: Lfm2Audio+;
    lfm3a lfm3a_gen: Lfm3Audio+; lfm3vl: Lfm3Omni+ Lfm3Vl+; lightonocr: LightOnOCR+; ling3vl: BailingMoeV3VL+;
    llama4: Llama4+; magevl: LlavaOnevision2+; meralion: MERaLiON2+; mimovl mimo_audio: MiMoV2*;
    minicpm_ocr_1_0: MiniCPMOcr+; minicpmv4_6: MiniCPMV4_6+; minicpmv4_7: MiniCPMV4_7+; minimax_m3: MiniMaxM3Sparse+;
    minimax_music3_gen: MiniMaxMusic3+; moshi moshi_gen: MoshiModel; muse-glimmer: MuseGlimmer+;
    muse-spark-audio: MuseSpark+; musicflamingo: AudioFlamingo3+; nemotron_omni: NemotronH_Omni_Reasoning_V3;
    nemotron_transcribe: Nemotron3_5Transcribe+; nemotron_v2_vl parakeet: NemotronH_Nano_VL_V2 RADIOModel;
    paddleocr: PaddleOCRVisionModel; phi4: Phi4ForCausalLMV; pixtral: Llava+ Mistral3+ Mistral3Model;
    pockettts_spkenc pockettts_gen: PocketTTSModel; qwen2.5o: Qwen2_5OmniModel; qwen2.5vl_merger: Qwen2_5_VL+;
    qwen2a: Qwen2Audio+; qwen2vl_merger: Qwen2VL+ Qwen2VLModel Sarashina2Vision*; qwen3a: Qwen3ASR+;
    qwen3tts_spkenc qwen3tts_gen: Qwen3TTS+;
    qwen3vl_merger: ClefModel H2OLightningModel MiniCPMOCRForSequenceClassification OpenJevModel PplxDeciderModel
    Qwen3VL+ Qwen3VLMoe+ Qwen3_5+ Qwen3_5Moe+ Qwen4Exp+ VllmD3Model; qwen3vl_merger qwen3a: Qwen3OmniMoe+;
    sensenova_u1: NEOVisionModel; soprano: SopranoModel; step3vl: Step3p7+ StepVL+; tiny_voca: TinyVocaModel;
    ultravox: UltravoxModel; vibevoice_asr: VibeVoiceAsr+; voxcpm2_gen voxcpm2_spkenc: VoxCPM2Model; voxtral: Voxtral+;
    voxtral_rt: VoxtralRealtime+; youtuvl: YoutuVL+; yue2_gen: YuE2*; zonos3_spkenc zonos3_gen: Zonos3Model;
"""
# The converter takes these for themselves, and any other for the class of its text model where it names one.
_WHOLE = """
    Exaone4_5_+ HiggsAudio3Model KimiK3+ KimiK31+ NEOChatModel Nemotron3_5Transcribe+ Sarashina2Vision* Step3p7+ StepVL+
"""
TEXT_SECTIONS = ("lfm", "language_config", "thinker_config.text_config", "lm_config", "llm_config", "text_config")


def class_names(names: str) -> list[str]:
    return [name[:-1] + _ENDINGS.get(name[-1], name[-1]) for name in names.split()]


PROJECTORS_BY_CLASS = {
    name: types.split()
    for types, names in (row.split(":") for row in _PROJECTORS.split(";")[:-1])
    for name in class_names(names)
}


def _stated(model: Model, *sections: str) -> str | None:
    lists = (model.get(f"{section}.architectures") for section in sections)
    return next((names[0] for names in lists if names and isinstance(names, list) and isinstance(names[0], str)), None)


def _outer_class(model: Model) -> str | None:
    if name := _stated(model, "config"):
        return name
    if any(key.startswith("config.ssm_cfg") for key in model.metadata):  # Mamba's own checkpoints name no class
        return f"{model.get('config.ssm_cfg.layer') or 'Mamba'}ForCausalLM"
    return None


def _inner_class(model: Model) -> str | None:
    return _stated(model, *(f"config.{section}" for section in TEXT_SECTIONS))


def _model_type(model: Model) -> str | None:
    """The converter's last resort."""
    return name if isinstance(name := model.get("config.model_type"), str) else None


def text_class(model: Model) -> str | None:
    """What the converter looks up for a checkpoint. None if it has no config.json, or that names nothing."""
    outer = _outer_class(model)
    return outer if outer in class_names(_WHOLE) else _inner_class(model) or outer or _model_type(model)


def projector_class(model: Model) -> str | None:
    """What it looks up with --mmproj."""
    return _stated(model, "config.vision_config") or _outer_class(model) or _inner_class(model) or _model_type(model)

"""The Hugging Face classes that llama.cpp's converter takes, by the architecture or the projectors that each becomes.

A class that becomes one of several, by what else its configuration says, is filed under the usual one.
"""

from ggufscope.model import Model

_ENDINGS = {"*": "ForCausalLM", "+": "ForConditionalGeneration"}

_TEXT = """
    afmoe: Afmoe*; apertus: Apertus*; arcee: Arcee*; arctic: Arctic*; arwkv7: RwkvHybrid*;
    baichuan: BaiChuan* Baichuan*; bailingmoe: BailingMoe*;
    bailingmoe2: BailingMoeV2* SarvamMoE* modeling_sarvam_moe.SarvamMoE*; bailingmoe3: BailingMoeV3* BailingMoeV3VL+;
    beam: Beam*;
    bert: BertForMaskedLM BertForSequenceClassification BertModel CamembertModel DistilBertForMaskedLM
    DistilBertForSequenceClassification DistilBertModel RobertaForSequenceClassification RobertaModel
    XLMRobertaForSequenceClassification XLMRobertaModel; bitnet: BitNet* Bitnet*; bloom: Bloom* BloomModel;
    chameleon: Chameleon* Chameleon+; chatglm: ChatGLM+ ChatGLMModel Glm*; clef: ClefModel;
    clover_moe: CloverMoeModelLM; codeshell: CodeShell*; cogvlm: CogVLM*; cohere2: Cohere2*; cohere2moe: Cohere2Moe*;
    command-r: Cohere*; dbrx: Dbrx*; deci: DeciLM*; deepseek: Deepseek*;
    deepseek2: DeepseekV2* DeepseekV3* Glm4MoeLite* KimiK25+ KimiVL+ Youtu* YoutuVL+;
    deepseek2-ocr: DeepseekOCR* UnlimitedOCR*; deepseek32: DeepseekV32*; deepseek4: DeepseekV4*;
    deepseek41: DeepseekV41*;
    dflash: DFlash2DraftModel DFlashDraftModel DSparkDraftModel DSparkMiniMaxDraftModel DSparkSpeculator
    DeepseekV4DSparkModel Gemma4DSparkModel Lfm2DSparkDraftModel LiLiCorrDraftModel LingDSparkModel
    MuseGlimmerAssistantModel Qwen3DSparkModel; domynedge: DomynEdge*; dots1: Dots1*;
    dots3note: Dots3Note* Dots3Note+ Dots3NoteText*; dream: DreamModel;
    eagle3: Eagle3DraftModel Eagle3Llama* Eagle3Speculator LlamaForCausalLMEagle3; ernie4_5: Ernie4_5* Ernie4_5_*;
    ernie4_5-moe: Ernie4_5_Moe*; eurobert: EuroBertModel JinaEmbeddingsV5Model; exaone: Exaone*;
    exaone-moe: ExaoneMoE* ExaoneMoe*; exaone4: Exaone4* Exaone4_5_+; falcon: Falcon* RW*; falcon-h1: FalconH1*;
    flint: Flint*; gemma: Gemma*; gemma-embedding: Gemma3TextModel; gemma-embedding2: EmbeddingGemma2Model;
    gemma2: Gemma2*; gemma3: Gemma3* Gemma3+; gemma3n: Gemma3n* Gemma3n+; gemma4: Gemma4* Gemma4+ Gemma4Unified+;
    gemma4-assistant: Gemma4Assistant* Gemma4UnifiedAssistant*; glm-dsa: GlmMoeDsa*; glm4: Glm4* Glm4v+ GlmOcr+;
    glm4moe: Glm4Moe* Glm4vMoe+ SolarOpen*; glm5-next: Glm5Next+; gpt-oss: GptOss*; gpt2: GPT2LMHeadModel RuGPT3XL*;
    gptneox: GPTNeoX*; granite: Granite* Granite4Vision+ GraniteSpeech+ GraniteSpeechPlus+;
    granite_swa: GraniteMoeSWA* GraniteSWA*; granitehybrid: Bamba* GraniteMoeHybrid*;
    granitemoe: GraniteMoe* GraniteMoeShared*; graniteswitch: GraniteSwitch*; grok: Grok* Grok1*;
    grovemoe: GroveMoe* modeling_grove_moe.GroveMoe*; hrm_text: HrmText*; hunyuan-dense: HunYuanDenseV1*;
    hunyuan-moe: HunYuanMoEV1*; hunyuan_vl: HunYuanVL+; hy_v3: HYV3*; hy_v4: HYV4*; inkling2: Inkling2* Inkling2+;
    inkling2_loop: Inkling2Loop* Inkling2Loop+; internlm2: InternLM2*; jais: JAISLMHeadModel; jais2: Jais2*;
    jamba: Jamba*; jina-bert-v2: JinaBertForMaskedLM JinaBertModel; k2-horizon: K2Horizon*; kimi-k3: KimiK3+;
    kimi-k31: KimiK31+; kimi-linear: KimiLinear* KimiLinearModel; kokoro: KokoroModel; kolibri1: Kolibri1*;
    laguna: Laguna*;
    lfm2: D1Model D1OmniModel LFM2* Lfm2* Lfm25AudioTokenizer Lfm2BidirectionalForMaskedLM Lfm2BidirectionalModel
    Lfm2Model; lfm2moe: Lfm2Moe*; lfm3: Lfm3* Lfm3D1Model Lfm3Omni+ Lfm3Vl+; limite: Limite*; llada: LLaDAModelLM;
    llada-moe: LLaDAMoEModel LLaDAMoEModelLM;
    llama: ChatterboxModel IQuestCoder* InternLM3* Janus+ LLaMA* Llama* LlamaModel Llava+ Mistral* Mixtral*
    Sarashina2Vision* UltravoxModel VLlama3* Voxtral+; llama-embed: LlamaBidirectionalModel; llama4: Llama4* Llama4+;
    maincoder: Maincoder*; mamba: FalconMamba* Mamba* MambaLMHeadModel; mamba2: Mamba2*; maple: Maple*; mellum: Mellum*;
    metis16: Metis16*; mimo2: MiMoV2* MiMoV2Flash*; minicpm: MiniCPM* VoxCPM2Model; minicpm3: MiniCPM3*;
    minimax-01: MiniMaxM1* MiniMaxText01*; minimax-m2: MiniMaxM2*; minimax-m3: MiniMaxM3Sparse* MiniMaxM3Sparse+;
    mistral-large4: MistralLarge4+; mistral3: Ministral3* Ministral3Model Mistral3+ Mistral3Model VoxtralRealtime+;
    modern-bert: ModernBertDecisionModel ModernBertForMaskedLM ModernBertForSequenceClassification ModernBertModel;
    moshi: MoshiModel; mpt: MPT*; muse-glimmer: MuseGlimmer+; muse-spark: MuseSpark+; nanbeige: Nanbeige*;
    nemotron: Nemotron*; nemotron_h: Nemotron3_5Transcribe+ NemotronH*; nemotron_h_moe: NemotronHPuzzle*;
    neo-bert: NeoBERT NeoBERTForSequenceClassification NeoBERTLMHead; nomic-bert: NomicBertModel; olmo: OLMo* Olmo*;
    olmo2: Olmo2* Olmo3*; olmoe: Olmoe*; openelm: OpenELM*; orion: Orion*; paddleocr: PaddleOCRVL+;
    pangu-embedded: PanguEmbedded*; phi2: Phi*; phi3: Phi3* Phi4ForCausalLMV; phimoe: PhiMoE*; plamo: Plamo*;
    plamo2: PLaMo2* Plamo2*; plamo3: PLaMo3* Plamo3*; plm: PLM*; pockettts: PocketTTSModel; qwen: QWenLMHeadModel;
    qwen2: AudioFlamingo3+ DotsOCR* KORMo* Qwen2* Qwen2Audio+ Qwen2Model VibeVoiceAsr+; qwen2moe: Qwen2Moe*;
    qwen2vl: Qwen2VL+ Qwen2VLModel Qwen2_5OmniModel Qwen2_5_VL+;
    qwen3: HiggsAudio3Model LlavaOnevision2+ MiniMaxMusic3+ Qwen3* Qwen3Model SopranoTextModel StepVL+ YuE2*
    fish_qwen3_omni;
    qwen35: H2OLightningModel KevModel LevModel MiniCPMOCRForSequenceClassification MiniCPMOcr+ MiniCPMV4_6+
    MiniCPMV4_7+ NimbleModel OpenJevModel PplxDeciderModel Qwen3_5* Qwen3_5+ Qwen3_5TextModel VllmD3Model;
    qwen35moe: FishOmniModel Qwen3_5Moe* Qwen3_5Moe+; qwen3moe: Qwen3Moe*; qwen3next: Qwen3Next*; qwen3tts: Qwen3TTS+;
    qwen3vl: Qwen3ASR+ Qwen3VL+; qwen3vlmoe: Qwen3OmniMoe+ Qwen3VLMoe+; qwen4exp: Qwen4Exp* Qwen4Exp+;
    refact: GPTRefact*; ricursive: Ricursive*; rnd1: RND1; rwkv6: Rwkv6*; rwkv6qwen2: RWKV6Qwen2*; rwkv7: RWKV7* Rwkv7*;
    seed_oss: SeedOss*; sensenova_u1: NEOChatModel; smallthinker: SmallThinker*; smollm3: SmolLM3*; spark2_5: Spark2_5*;
    stablelm: LlavaStableLMEpoch* StableLMEpoch* StableLm*; starcoder: GPTBigCode*; starcoder2: Starcoder2*;
    step35: Step3p5* Step3p7+; t5: MT5+ T5+ T5WithLMHeadModel UMT5+ UMT5Model; t5encoder: T5EncoderModel;
    talkie: Talkie*; tiny-voca: TinyVocaModel; vllm-decision2: VllmDecision2Model; wavtokenizer-dec: WavTokenizerDec;
    xing4_0: Xing4_0*; xverse: Xverse*; zaya1: Zaya*; zonos3: Zonos3Model;
"""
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


def _classes(names: str) -> list[str]:
    return [name[:-1] + _ENDINGS.get(name[-1], name[-1]) for name in names.split()]


def _by_class(table: str) -> dict[str, str]:
    rows = (row.split(":") for row in table.split(";")[:-1])
    return {name: becomes.strip() for becomes, names in rows for name in _classes(names)}


ARCHITECTURE_BY_CLASS = _by_class(_TEXT)
PROJECTORS_BY_CLASS = {name: types.split() for name, types in _by_class(_PROJECTORS).items()}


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
    return outer if outer in _classes(_WHOLE) else _inner_class(model) or outer or _model_type(model)


def projector_class(model: Model) -> str | None:
    """What it looks up with --mmproj."""
    return _stated(model, "config.vision_config") or _outer_class(model) or _inner_class(model) or _model_type(model)

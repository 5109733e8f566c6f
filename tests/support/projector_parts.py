"""Parts of the lists in projector_listings.py. A list has each tensor's name and shape, with commas between them."""


def under(prefix, listing):
    return ", ".join(f"{prefix}.{entry.strip()}" for entry in listing.split(","))


def biased(listing):
    entries = (entry.split() for entry in listing.split(","))
    return ", ".join(f"{name}.weight {' '.join(shape)}, {name}.bias {shape[0]}" for name, *shape in entries)


def norms(names):
    return biased(", ".join(f"{name} 64" for name in names.split()))


def square(names):
    return biased(", ".join(f"{name} 64 64" for name in names.split()))


def layer(prefix, norm_names, squares, up, down, fused=None):
    parts = [norms(norm_names), square(squares), biased(f"{up} 80 64, {down} 64 80")]
    return under(f"{prefix}.#", ", ".join(parts + [biased(f"{fused} 192 64")] * bool(fused)))


def model(name, *listings, **config):
    return {"architectures": [name], "hidden_size": 32} | config, ", ".join(listings)


VIT = {"hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 4, "num_attention_heads": 2}
VIT |= {"image_size": 16, "patch_size": 4, "layer_norm_eps": 1e-6}
QWEN = VIT | {"depth": 4, "num_heads": 2, "spatial_merge_size": 2}
WHISPER = {"d_model": 64, "encoder_ffn_dim": 80, "encoder_layers": 4, "encoder_attention_heads": 2, "num_mel_bins": 8}
NEMO = {"d_model": 64, "n_heads": 2, "n_layers": 4, "feat_in": 8, "ff_expansion_factor": 2}
TEXT = "model.embed_tokens.weight 16 32, model.layers.#.self_attn.q_proj.weight 32 32, lm_head.weight 16 32"
KERNEL, QKV = "64 3 4 4", "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.out_proj"


def siglip(prefix, kernel=KERNEL):
    rest = f"{biased(f'embeddings.patch_embedding {kernel}')}, embeddings.position_embedding.weight 16 64"
    layers = layer("encoder.layers", "layer_norm1 layer_norm2", QKV, "mlp.fc1", "mlp.fc2")
    return under(prefix, f"{rest}, {norms('post_layernorm')}, {layers}")


def whisper(prefix):
    stem = f"{biased('conv1 64 8 3, conv2 64 64 3')}, embed_positions.weight 10 64, {norms('layer_norm')}"
    return under(prefix, f"{stem}, {layer('layers', 'self_attn_layer_norm final_layer_norm', QKV, 'fc1', 'fc2')}")


def moon_vit():
    rest = (
        f"{biased(f'patch_embed.proj {KERNEL}')}, patch_embed.pos_emb.weight 4 4 64, {norms('encoder.final_layernorm')}"
    )
    return under(
        "vision_tower", f"{rest}, {layer('encoder.blocks', 'norm0 norm1', 'wo', 'mlp.fc0', 'mlp.fc1', 'wqkv')}"
    )


def conformer(prefix, norm, attention):
    statistics = under(f"conv.{norm}", "running_mean 64, running_var 64, num_batches_tracked")
    parts = [
        norms(f"norm_feed_forward1 norm_feed_forward2 norm_self_att norm_conv norm_out conv.{norm}"),
        square(" ".join(f"feed_forward{block}.linear{at}" for block in "12" for at in "12")),
        biased("conv.depthwise_conv 64 1 9, conv.pointwise_conv1 128 64 1, conv.pointwise_conv2 64 64 1"),
    ]
    return under(f"{prefix}.layers.#", ", ".join([*parts, statistics, under("self_attn", attention)]))


def nemo_conformer(prefix):
    attention = f"{square('linear_q linear_k linear_v linear_out linear_pos')}, pos_bias_u 2 32, pos_bias_v 2 32"
    stem = under(f"{prefix}.pre_encode", biased("conv.0 8 1 3 3, conv.2 8 1 3 3, conv.3 8 8 1 1, out 64 8"))
    return f"{stem}, {conformer(prefix, 'batch_norm', attention)}"


def nemo_transformer(prefix):
    layers = layer("layers", "norm1 norm2", "attn.out_proj", "ffn.net.0", "ffn.net.3", "attn.w_qkv")
    return under(prefix, f"pre_encode.proj.weight 64 64, {norms('embed_norm final_norm')}, {layers}")


SAM = under(
    "model.sam_model",
    f"pos_embed 1 2 2 64, {biased(f'patch_embed.proj {KERNEL}')}, neck.0.weight 8 64 1 1, net_2.weight 8 8 3 3, "
    "blocks.#.attn.rel_pos_h 3 32, blocks.#.attn.rel_pos_w 3 32, "
    + layer("blocks", "norm1 norm2", "attn.proj", "mlp.lin1", "mlp.lin2", "attn.qkv"),
)
SAM += f", {square('model.projector.layers')}, model.view_seperator 32"
SAM_SIZES = {"sam_vit_b": {"width": 64, "layers": 4, "heads": 2}}
CLIP_SIZES = {"clip-l-14-224": {"width": 64, "layers": 4, "heads": 2, "image_size": 224, "patch_size": 14}}
DEEPSEEK = under(
    "vision",
    f"{biased('patch_embed.proj 64 48')}, norm.weight 64, blocks.#.mlp.w1.weight 160 64, blocks.#.mlp.w2.weight 64 80, "
    + under("blocks.#", f"{norms('norm1 norm2')}, {biased('attn.wqkv 192 64, attn.wo 64 64')}"),
)
DEEPSEEK += f", {square('aligner.w1 aligner.w2')}, image_start 32, image_end 32, image_newline 32, embed.weight 16 32"
DOTS = f"{square('attn.proj')}, {biased('attn.qkv 192 64')}"
DOTS_FFN = "mlp.fc1.weight 80 64, mlp.fc3.weight 80 64, mlp.fc2.weight 64 80"
RADIO = under(
    "vision_model.radio_model.model",
    "patch_generator.cls_token.token 8 1280, patch_generator.pos_embed 1 144 1280, "
    "patch_generator.embedder.weight 1280 48, patch_generator.video_embedder.weight 1280 96, "
    + layer("blocks", "norm1 norm2", "attn.proj", "mlp.fc1", "mlp.fc2", "attn.qkv"),
)
RADIO += ", vision_model.radio_model.input_conditioner.norm_mean 3, mlp1.0.weight 64, mlp1.1.weight 32 64"
PARAKEET = (
    conformer(
        "sound_encoder.encoder",
        "norm",
        f"{square('q_proj k_proj v_proj o_proj relative_k_proj')}, bias_u 2 32, bias_v 2 32",
    )
    + ", "
    + under(
        "sound_encoder.encoder",
        f"{biased('subsampling.layers.0 8 1 3 3, subsampling.linear 64 8')}, "
        "feature_extractor.featurizer.fb 1 8 9, feature_extractor.featurizer.window 400",
    )
)
PARAKEET += ", sound_projection.norm.weight 64, sound_projection.linear1.weight 32 64"
SPEAKERS = {"d_model": 64, "n_heads": 2, "n_layers": 4, "feat_in": 8, "subsampling_factor": 8}
SPEAKERS |= {"self_attention_model": "rope"}
SORTFORMER = {"num_spks": 4, "spkcache_sil_frames_per_spk": 1, "pred_score_threshold": 0.25, "strong_boost_rate": 0.75}
SORTFORMER |= {"scores_boost_latest": 0.05, "weak_boost_rate": 1.5, "min_pos_scores_rate": 0.5}
SORTFORMER |= {"use_learnable_sil_emb": True}
KIMI = {"vt_hidden_size": 64, "vt_intermediate_size": 80, "vt_num_hidden_layers": 4, "vt_num_attention_heads": 2}
KIMI |= {"patch_size": 4, "init_pos_emb_height": 4, "merge_kernel_size": [2, 2]}

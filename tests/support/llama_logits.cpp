// llama_logits MODEL OUT N_CTX IDS [--steps FOLDER] [--lora FILE] [--directions FILE]
// Writes llama.cpp's logits for each of the comma-separated IDS as float32, with a float32 cache. --steps also writes
// each named float32 tensor of the graph to FOLDER/NAME.bin, where the last of a name stays. --directions holds a
// control vector as float32, with a row for each layer from 1 on.
#include <cstdio>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

#include "ggml.h"
#include "llama.h"

static bool write_step(ggml_tensor * step, bool ask, void * folder) {
    if (ask) return step->type == GGML_TYPE_F32 && !strchr(step->name, ' ') && strncmp(step->name, "node_", 5);
    std::vector<float> values;
    for (int64_t l = 0; l < step->ne[3]; l++)
        for (int64_t k = 0; k < step->ne[2]; k++)
            for (int64_t j = 0; j < step->ne[1]; j++)
                for (int64_t i = 0; i < step->ne[0]; i++) {
                    size_t at = l * step->nb[3] + k * step->nb[2] + j * step->nb[1] + i * step->nb[0];
                    values.push_back(*(float *) ((char *) step->data + at));
                }
    FILE * file = fopen((std::string((char *) folder) + "/" + step->name + ".bin").c_str(), "wb");
    fwrite(step->ne, sizeof(int64_t), 4, file);
    fwrite(values.data(), sizeof(float), values.size(), file);
    return !fclose(file);
}

int main(int count, char ** arguments) {
    std::vector<llama_token> ids;
    std::stringstream listed(arguments[4]);
    for (std::string id; std::getline(listed, id, ',');) ids.push_back(std::stoi(id));

    llama_backend_init();
    llama_model * model = llama_model_load_from_file(arguments[1], llama_model_default_params());
    if (!model) return 1;
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = std::stoi(arguments[3]);
    settings.n_batch = settings.n_ubatch = ids.size();
    settings.n_threads = settings.n_threads_batch = 1;
    settings.type_k = settings.type_v = GGML_TYPE_F32;
    settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    llama_adapter_lora * lora = nullptr;
    std::vector<float> directions;
    for (int at = 5; at + 1 < count; at += 2) {
        if (!strcmp(arguments[at], "--lora")) {
            if (!(lora = llama_adapter_lora_init(model, arguments[at + 1]))) return 1;
        } else if (!strcmp(arguments[at], "--directions")) {
            FILE * file = fopen(arguments[at + 1], "rb");
            for (float value; fread(&value, sizeof value, 1, file);) directions.push_back(value);
        } else {
            settings.cb_eval = write_step;
            settings.cb_eval_user_data = arguments[at + 1];
        }
    }
    llama_context * context = llama_init_from_model(model, settings);
    if (!context) return 1;
    float scale = 1;
    if (lora) llama_set_adapters_lora(context, &lora, 1, &scale);
    int n_embd = llama_model_n_embd(model), n_layer = llama_model_n_layer(model);
    if (directions.size()) llama_set_adapter_cvec(context, directions.data(), directions.size(), n_embd, 1, n_layer);

    llama_batch batch = llama_batch_init(ids.size(), 0, 1);
    for (llama_token id : ids) {
        int at = batch.n_tokens++;
        batch.token[at] = id;
        batch.pos[at] = at;
        batch.n_seq_id[at] = 1;
        batch.seq_id[at][0] = 0;
        batch.logits[at] = true;
    }
    if (llama_decode(context, batch)) return 1;
    FILE * out = fopen(arguments[2], "wb");
    size_t n_vocab = llama_vocab_n_tokens(llama_model_get_vocab(model));
    fwrite(llama_get_logits(context), sizeof(float), ids.size() * n_vocab, out);
    return fclose(out);
}

import { useSignal } from "@preact/signals";
import { openLink } from "../../state/opening";
import { baseName } from "../../state/picked";
import { listStored, type StoredModel } from "../../state/stored";
import { Filter, Pending } from "../../ui/controls";
import { plural, sizeText } from "../../ui/format";
import { List } from "../../ui/List";
import { useCall } from "../../ui/useCall";

const MOST_ROWS_SHOWN = 10;

const look = ({ title, store, bytes, problem }: StoredModel) => ({
  content: (
    <>
      <span class="mono link" title={title}>
        <span class="clip">{title.slice(0, -baseName(title).length)}</span>
        <span class="clip">{baseName(title)}</span>
      </span>
      <span class="failure" title={problem ?? undefined}>
        {problem && "not whole"}
      </span>
      <span class="muted">{store}</span>
      <span class="mono end">{sizeText(bytes)}</span>
    </>
  ),
});

export function StoredModels() {
  const query = useSignal("");
  const loading = useCall(({ signal }) => listStored(signal), []);
  if (!loading.value) return <Pending outcome={loading} />;
  const { models: all, not_listed: notListed } = loading.value;
  const wanted = query.value.trim().toLowerCase();
  const models = all.filter(({ title, store }) => `${title} ${store}`.toLowerCase().includes(wanted));
  const open = ({ link }: StoredModel) => openLink(link);
  return (
    <section class="stored" aria-label="On this machine">
      <div class="title">
        <h2>On this machine</h2>
        {all.length > 0 && <Filter label="Filter models" text={query} />}
      </div>
      {all.length ? (
        <div class="rows" style={{ "--rows": Math.min(all.length, MOST_ROWS_SHOWN) }}>
          <List
            label="Stored models"
            role="listbox"
            load={async (start, stop) => ({ total: models.length, rows: models.slice(start, stop) })}
            inputs={[all, query.value]}
            look={look}
            empty="No model matches."
            onClick={open}
            onOpen={open}
          />
        </div>
      ) : (
        <p class="muted">No model was found in Ollama, the Hugging Face cache, LM Studio or llama.cpp.</p>
      )}
      {notListed.length > 0 && (
        <details class="muted">
          <summary>{plural(notListed.length, "other")} could not be read</summary>
          {notListed.map((sentence) => (
            <p key={sentence}>{sentence}</p>
          ))}
        </details>
      )}
    </section>
  );
}

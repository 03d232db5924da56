/** The API's shapes. `scripts/check-scripts` makes "greenlit-api" from docs/openapi.json. */
type Api = import("greenlit-api").components["schemas"];

interface VNode {
  tag: string;
  props: Props;
  children: (VNode | string)[];
}
type Props = Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>;
type Child = VNode | string | number | false | null | undefined | Child[];

/** `load` is called again whenever anything has changed, and `view` after each `load`. */
interface View {
  load(): Promise<unknown>;
  title(): string;
  view(): Child;
}

type Field = Pick<Api["Field"], "name" | "label"> & Partial<Api["Field"]>;

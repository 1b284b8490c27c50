/** An error whose message is shown to the visitor, with the cause and the remedy. */
export class Problem extends Error {}

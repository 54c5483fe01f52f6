// What can go wrong on this side. The server words its own refusals.

const MESSAGES = {
  unreachable: "The server cannot be reached. Check your connection and try again.",
  lost: "The connection was lost, and the call has ended.",
  call_over: "The call has ended. The server restarted, or the connection was down for too long.",
  no_token: "The page could not get a token for the call.",
  wrong_token: "Wrong token. Check it and try again.",
  not_sent: "The call ended before the message was delivered.",
  no_call: "There is no call. Start one first.",
  text_too_long: "That message is too long.",
  bad_app_message: "That data is too large, too deeply nested or not plain JSON.",
};

export class CallError extends Error {
  name = "CallError";

  constructor(reason, { message = MESSAGES[reason], ...options } = {}) {
    super(message, options);
    this.reason = reason;
  }
}
